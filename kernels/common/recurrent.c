/* LSTM and GRU on sequences of int8. */
#include "../include/cm_recurrent.h"

CM_KERNEL void cm_lstm(const cm_recurrent_layer *layer, const int8_t *input,
                       const int16_t *initial_hidden, const int16_t *initial_cell, int8_t *output,
                       int16_t *hidden, int16_t *cell, void *scratch) {
  start_state(hidden, initial_hidden, layer->batches * layer->hidden);
  start_state(cell, initial_cell, layer->batches * layer->hidden);
  run_steps(layer, project_plain, input, output, hidden, cell, scratch, 1, 1);
}

CM_KERNEL void cm_gru(const cm_recurrent_layer *layer, const int8_t *input,
                      const int16_t *initial_hidden, int8_t *output, int16_t *hidden,
                      void *scratch) {
  start_state(hidden, initial_hidden, layer->batches * layer->hidden);
  run_steps(layer, project_plain, input, output, hidden, NULL, scratch, 1, 1);
}

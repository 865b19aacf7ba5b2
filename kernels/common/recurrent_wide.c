/* LSTM and GRU where the input or the output sequence is int16. */
#include "../include/cm_recurrent.h"

CM_KERNEL void cm_lstm_wide(const cm_wide_recurrent_layer *layer, const void *input,
                            const int16_t *initial_hidden, const int16_t *initial_cell,
                            void *output, int16_t *hidden, int16_t *cell, void *scratch) {
  const cm_recurrent_layer *steps = &layer->recurrent;
  start_state(hidden, initial_hidden, steps->batches * steps->hidden);
  start_state(cell, initial_cell, steps->batches * steps->hidden);
  run_steps(steps, project_plain, input, output, hidden, cell, scratch, layer->input_bytes,
            layer->output_bytes);
}

CM_KERNEL void cm_gru_wide(const cm_wide_recurrent_layer *layer, const void *input,
                           const int16_t *initial_hidden, void *output, int16_t *hidden,
                           void *scratch) {
  const cm_recurrent_layer *steps = &layer->recurrent;
  start_state(hidden, initial_hidden, steps->batches * steps->hidden);
  run_steps(steps, project_plain, input, output, hidden, NULL, scratch, layer->input_bytes,
            layer->output_bytes);
}

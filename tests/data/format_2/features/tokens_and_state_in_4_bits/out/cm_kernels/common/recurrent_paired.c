/* LSTM and GRU on sequences of either width, with paired weights. */
#include "../include/cm_recurrent.h"

CM_KERNEL void cm_lstm_paired(const cm_paired_recurrent_layer *layer, const void *input,
                              const int16_t *initial_hidden, const int16_t *initial_cell,
                              void *output, int16_t *hidden, int16_t *cell, void *scratch) {
  const cm_wide_recurrent_layer *wide = &layer->wide;
  const cm_recurrent_layer *steps = &wide->recurrent;
  start_state(hidden, initial_hidden, steps->batches * steps->hidden);
  start_state(cell, initial_cell, steps->batches * steps->hidden);
  run_steps(steps, layer->project, input, output, hidden, cell, scratch, wide->input_bytes,
            wide->output_bytes);
}

CM_KERNEL void cm_gru_paired(const cm_paired_recurrent_layer *layer, const void *input,
                             const int16_t *initial_hidden, void *output, int16_t *hidden,
                             void *scratch) {
  const cm_wide_recurrent_layer *wide = &layer->wide;
  const cm_recurrent_layer *steps = &wide->recurrent;
  start_state(hidden, initial_hidden, steps->batches * steps->hidden);
  run_steps(steps, layer->project, input, output, hidden, NULL, scratch, wide->input_bytes,
            wide->output_bytes);
}

  matrix[14, 2] encoder;                 // recent growth -> starting level and growth
  vector[12] drift;                      // what moves the level without passing through growth
  matrix[8, hidden] hidden_weights;      // the network
  vector[hidden] output_weights;
  vector[12] noise_weights;              // the sizes of the process noise and the reporting noise
  real logit_persistence;                // the share of a shock to growth that lasts another week

"""tensorflow-datasets, without TensorFlow: builders for LIDC and BUSI, and a reader of any image set."""

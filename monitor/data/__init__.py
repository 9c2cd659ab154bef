"""What passes between the stages of the pipeline. Imports no stage."""

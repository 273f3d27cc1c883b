"""The stream: any row of a training run, made from token stores when it is asked for."""

"""The life of a reading: logged by `engine`, then screened and learned by its `stream`."""

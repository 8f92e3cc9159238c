from .driver cimport Context
from .executable cimport Replay


# None if the launches cannot be one graph.
cdef Replay graph_for(Context context, list launches)

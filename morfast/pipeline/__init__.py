"""Everything that writes series: the stage graph, its runner and the stages."""

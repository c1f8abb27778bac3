"""Gene sets that hold more of a list of CpGs than their probes would give by chance."""

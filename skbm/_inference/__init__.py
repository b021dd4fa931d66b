"""Questions put to a fixed network: posteriors, log Z and samples."""

//! Release files, pins and SBOMs.

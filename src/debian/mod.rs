//! Debian without running it.

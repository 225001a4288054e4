//! Sockets, HTTP, metrics and stored state.

//! Changes that need rows copied or rewritten.

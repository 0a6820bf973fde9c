//! What the queries and tools that use a table say about it.

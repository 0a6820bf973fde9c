//! Rules that a platform team sets over every table.

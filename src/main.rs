//! The `bqpolicy` binary.

/// Parsing a large policy set on several threads is mostly small allocations.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    std::process::ExitCode::from(bqpolicy::cli::main() as u8)
}

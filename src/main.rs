fn main() -> std::process::ExitCode {
    spikeline::cli::run()
}

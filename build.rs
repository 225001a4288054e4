use protox::prost::Message;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=proto");
    let descriptors = protox::compile(["wire.proto"], ["proto"])?;
    // Recordings carry the schema, so that any MCAP tool can read them.
    std::fs::write(std::env::var("OUT_DIR")? + "/wire.descriptors", descriptors.encode_to_vec())?;
    prost_build::Config::new().compile_fds(descriptors)?;
    Ok(())
}

fn main() {
    // `include_dir!` cannot tell cargo about a file that was added or removed.
    println!("cargo::rerun-if-changed=base");
    println!("cargo::rerun-if-changed=recipes/components");
}

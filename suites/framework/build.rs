//! Lists the applications and the Python files, for the binary to embed.

use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::{env, fs, io};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let mut files = Vec::new();
    for folder in ["apps", "python"] {
        println!("cargo::rerun-if-changed={folder}");
        list(folder.as_ref(), &mut files)?;
    }
    files.sort();
    let mut table = String::new();
    for path in files {
        writeln!(
            table,
            r#"({path:?}, include_bytes!(concat!(env!("CARGO_MANIFEST_DIR"), "/", {path:?}))),"#
        )?;
    }
    Ok(fs::write(Path::new(&env::var("OUT_DIR")?).join("embedded.rs"), format!("&[\n{table}]"))?)
}

/// Leaves out what running the code in place leaves behind.
fn list(folder: &Path, files: &mut Vec<PathBuf>) -> io::Result<()> {
    for entry in fs::read_dir(folder)? {
        let path = entry?.path();
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        match path.is_dir() {
            _ if name.starts_with('.') || name == "__pycache__" || name.ends_with(".sqlite3") => {}
            true => list(&path, files)?,
            false => files.push(path),
        }
    }
    Ok(())
}

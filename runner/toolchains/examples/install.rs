//! `install CACHE SPEC` installs a conda-forge package with no root, and prints its prefix.

use std::env;
use std::process::ExitCode;

use examroom_toolchains::Toolchains;

fn main() -> ExitCode {
    let Ok([_, cache, spec]) = <[String; 3]>::try_from(Vec::from_iter(env::args())) else {
        eprintln!("usage: install CACHE SPEC");
        return ExitCode::from(2);
    };
    match Toolchains::new(cache.into(), false).install_package(&spec, &|step| eprintln!("{step}")) {
        Ok(prefix) => {
            println!("{}", prefix.display());
            ExitCode::SUCCESS
        }
        Err(error) => {
            eprintln!("{error}");
            ExitCode::FAILURE
        }
    }
}

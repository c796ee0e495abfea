//! Start a room, run commands in it, stop it, freeze its workspace.

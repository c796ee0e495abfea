//! Loopback ports that cross the room's wall.

use std::collections::HashMap;
use std::fmt;
use std::str::FromStr;

/// The `[ports]` table.
#[derive(Debug, Clone, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Ports {
    /// Ports of the host's loopback that appear on the room's.
    pub host: Vec<PortMap>,
    /// Ports of the room's loopback that appear on the host's.
    pub publish: Vec<PortMap>,
}

/// A port on each side, written `PORT` or `HOST:ROOM`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
pub struct PortMap {
    /// The port on the host's loopback.
    pub host: u16,
    /// The port on the room's loopback.
    pub room: u16,
}

/// The text is not a [`PortMap`].
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[error("expected a port from 1 to 65535, or two as `HOST:ROOM`, such as \"8080:3000\"")]
pub struct PortError;

impl Ports {
    /// Names two maps that cannot both hold. examroom listens at one end of each map, and no other map may
    /// listen there or lead there.
    pub(crate) fn conflict(&self) -> Option<String> {
        // For each port, the first map that uses it.
        let mut rooms = HashMap::new();
        let mut hosts = HashMap::new();
        let inward = self.host.iter().map(|map| ("host", *map));
        for own @ (key, map) in inward.chain(self.publish.iter().map(|map| ("publish", *map))) {
            let sides = [
                ("room", map.room, "host", *rooms.entry(map.room).or_insert(own)),
                ("host", map.host, "publish", *hosts.entry(map.host).or_insert(own)),
            ];
            for (side, port, listener, first @ (first_key, first_map)) in sides {
                if first != own && (key == listener || first_key == listener) {
                    return Some(format!(
                        "`{first_key}` port {first_map} and `{key}` port {map} both use port {port} of the \
                         {side}: change one, with `HOST:ROOM`"
                    ));
                }
            }
        }
        None
    }
}

impl FromStr for PortMap {
    type Err = PortError;

    fn from_str(text: &str) -> Result<Self, PortError> {
        let port = |text: &str| match text.parse() {
            Ok(port @ 1..) if !text.starts_with('+') => Ok(port),
            _ => Err(PortError),
        };
        let (host, room) = text.split_once(':').unwrap_or((text, text));
        Ok(Self { host: port(host)?, room: port(room)? })
    }
}

impl fmt::Display for PortMap {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.host == self.room {
            true => write!(f, "{}", self.host),
            false => write!(f, "{}:{}", self.host, self.room),
        }
    }
}

//! Who a room is in an image, from `USER[:GROUP]` and the image's own databases.

use std::path::PathBuf;

use examroom_policies::printable;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct User {
    pub(super) name: String,
    pub(super) uid: u32,
    pub(super) gid: u32,
    pub(super) home: PathBuf,
}

impl User {
    /// Either part is a name or a number. As in Docker, a number need not be listed.
    pub(super) fn find(wanted: &str, passwd: &str, groups: &str) -> Result<Self, String> {
        let (user, group) = wanted.split_once(':').unwrap_or((wanted, ""));
        let user = if user.is_empty() { "0" } else { user };
        let missing = |kind, name| format!("the image has no {kind} `{}`", printable(name));
        let listed = entry(passwd, user).and_then(|fields| {
            let home = fields.get(5).filter(|home| home.starts_with('/')).unwrap_or(&"/");
            Some(Self {
                name: fields[0].into(),
                uid: id(fields[2])?,
                gid: id(fields.get(3)?)?,
                home: home.into(),
            })
        });
        let unlisted = || match id(user).or((user == "root").then_some(0))? {
            0 => Some(Self { name: "root".into(), uid: 0, gid: 0, home: "/root".into() }),
            uid => Some(Self { name: user.into(), uid, gid: 0, home: "/".into() }),
        };
        let mut found = listed.or_else(unlisted).ok_or_else(|| missing("user", user))?;
        if !group.is_empty() {
            let number = entry(groups, group).map_or(group, |fields| fields[2]);
            found.gid = id(number).ok_or_else(|| missing("group", group))?;
        }
        Ok(found)
    }
}

fn entry<'a>(database: &'a str, key: &str) -> Option<Vec<&'a str>> {
    let mut entries = database.lines().map(|line| Vec::from_iter(line.split(':')));
    entries.find(|fields| fields.len() > 2 && (fields[0] == key || fields[2] == key))
}

/// The kernel maps every id but the last.
fn id(text: &str) -> Option<u32> {
    text.parse().ok().filter(|id| *id != u32::MAX)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn users_and_groups_go_by_name_or_number() {
        let passwd = "root:x:0:0::/root:/bin/sh\nshort\ndev:x:1200:1300::/srv/dev:/bin/sh\n";
        let find = |wanted| User::find(wanted, passwd, "staff:x:50:\n").map(|it| (it.uid, it.gid, it.home));
        assert_eq!(find(""), Ok((0, 0, "/root".into())));
        assert_eq!(find("dev"), Ok((1200, 1300, "/srv/dev".into())));
        assert_eq!(find("1200:staff"), Ok((1200, 50, "/srv/dev".into())));
        assert_eq!(find("77:88"), Ok((77, 88, "/".into())));
        assert_eq!(find("short"), Err("the image has no user `short`".into()));
        assert_eq!(find("dev:4294967295"), Err("the image has no group `4294967295`".into()));
    }
}

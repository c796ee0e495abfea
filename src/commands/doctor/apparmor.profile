# Lets this one program make user namespaces. It confines nothing, and needs AppArmor 4.
# Save it as /etc/apparmor.d/examroom and run `apparmor_parser -r /etc/apparmor.d/examroom`.

abi <abi/4.0>,
include <tunables/global>

profile examroom "{program}" flags=(unconfined) {
  userns,

  include if exists <local/examroom>
}

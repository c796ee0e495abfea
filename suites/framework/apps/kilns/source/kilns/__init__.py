"""A pottery studio's register of kilns."""

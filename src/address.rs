//! Which network addresses Outcrop may call.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use url::{Host, Url};

/// Metadata services outside the link-local ranges: AWS and GCP over IPv6, and Alibaba.
const METADATA: [IpAddr; 3] = [
    IpAddr::V6(Ipv6Addr::new(0xfd00, 0xec2, 0, 0, 0, 0, 0, 0x254)),
    IpAddr::V6(Ipv6Addr::new(0xfd20, 0xce, 0, 0, 0, 0, 0, 0x254)),
    IpAddr::V4(Ipv4Addr::new(100, 100, 100, 200)),
];

/// Link-local addresses hand out cloud credentials. Private ones are fine: CI servers live there.
pub fn is_forbidden(address: IpAddr) -> bool {
    let address = address.to_canonical();
    METADATA.contains(&address)
        || match address {
            IpAddr::V4(v4) => v4.is_link_local(),
            IpAddr::V6(v6) => v6.is_unicast_link_local(),
        }
}

/// A literal address is never resolved, so it needs its own check.
pub fn names_forbidden_address(url: &Url) -> bool {
    literal(url).is_some_and(is_forbidden)
}

/// Whether nobody on the network can read or alter what is exchanged with `url`.
pub fn is_protected(url: &Url) -> bool {
    url.scheme() == "https"
        || url.domain() == Some("localhost")
        || literal(url).is_some_and(|address| address.is_loopback())
}

/// Whether a token may be sent to a URL that a server or the environment has named.
pub fn is_safe(url: &Url) -> bool {
    is_protected(url) && !names_forbidden_address(url)
}

fn literal(url: &Url) -> Option<IpAddr> {
    match url.host()? {
        Host::Ipv4(address) => Some(address.into()),
        Host::Ipv6(address) => Some(address.into()),
        Host::Domain(_) => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn link_local_addresses_are_forbidden_in_every_spelling() {
        let forbidden =
            |host| names_forbidden_address(&Url::parse(&format!("http://{host}/")).unwrap());
        for host in [
            "169.254.169.254",
            "0xA9FE0001",
            "2852039166",
            "[::ffff:169.254.0.1]",
            "[fe80::1]",
            "[fd00:ec2::254]",
        ] {
            assert!(forbidden(host), "{host}");
        }
        for host in ["10.0.0.1", "192.168.1.1", "127.0.0.1", "[::1]", "[fd00::1]", "ci.example"] {
            assert!(!forbidden(host), "{host}");
        }
    }
}

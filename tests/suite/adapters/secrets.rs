//! Sealing, rotation and the stored format.

use counterfoil::secrets::{Keyring, Sealed, SecretError};
use secrecy::ExposeSecret;

const KEY: &str = "AAECAwQFBgcICQoLDA0ODxAREhMUFRYXGBkaGxwdHh8=";

/// The values were computed with Python's `cryptography`.
#[test]
fn the_stored_format_is_pinned() {
    let keyring: Keyring = KEY.parse().unwrap();
    let ciphertext = "000102030405060708090a0b6606b484e8354881e395f86a944b4aed2997dd8c93";
    let sealed = Sealed {
        key_id: "5c04bab6d0aa6c73".to_owned(),
        ciphertext: hex::decode(ciphertext).unwrap(),
    };
    let plain = keyring.open(b"channel/main", &sealed).unwrap();
    assert_eq!(plain.expose_secret(), b"hello");
    assert_eq!(
        hex::encode(keyring.derive("checkpoint")),
        "671a41c69a0498e663f9129519b00a0f00897847b12c2db1788724af3ad9106b"
    );
}

#[test]
fn the_first_key_seals_and_all_open() {
    let old: Keyring = KEY.parse().unwrap();
    let both: Keyring = format!("{}, {KEY}", Keyring::generate()).parse().unwrap();
    let plain = both.open(b"a", &old.seal(b"a", b"secret")).unwrap();
    assert_eq!(plain.expose_secret(), b"secret");
    assert_eq!(both.key_ids(), [both.key_id(), old.key_id()]);
    let unknown = old.open(b"a", &both.seal(b"a", b"secret")).unwrap_err();
    assert_eq!(unknown, SecretError::UnknownKey(both.key_id().to_owned()));
}

#[test]
fn a_moved_or_altered_secret_does_not_open() {
    let keyring: Keyring = KEY.parse().unwrap();
    let sealed = keyring.seal(b"a", b"secret");
    assert_ne!(sealed, keyring.seal(b"a", b"secret"));
    assert_eq!(
        keyring.open(b"b", &sealed).unwrap_err(),
        SecretError::Altered
    );
    for length in 0..sealed.ciphertext.len() {
        let (mut cut, mut flipped) = (sealed.clone(), sealed.clone());
        cut.ciphertext.truncate(length);
        flipped.ciphertext[length] ^= 1;
        assert!(keyring.open(b"a", &cut).is_err() && keyring.open(b"a", &flipped).is_err());
    }
}

#[test]
fn errors_and_debug_show_no_key() {
    for (list, place) in [(String::new(), 1), (format!("{KEY},{}", &KEY[..40]), 2)] {
        let error = list.parse::<Keyring>().unwrap_err();
        assert_eq!(error, SecretError::MalformedKey(place));
    }
    let shown = format!("{:?}", KEY.parse::<Keyring>().unwrap());
    assert_eq!(shown, r#"Keyring(["5c04bab6d0aa6c73"])"#);
}

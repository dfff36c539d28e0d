//! Where the database is, and how its identity is checked. `sslmode` and `sslrootcert` are read as libpq names them.

use std::sync::Arc;
use std::time::Duration;

use percent_encoding::percent_decode_str;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{self, CryptoProvider};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::{ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme};
use rustls_platform_verifier::BuilderVerifierExt;
use tokio_postgres::Config;
use tokio_postgres::config::{Host, TargetSessionAttrs};
use tokio_postgres_rustls::MakeRustlsConnect;

use crate::error::{Error, Result, fail};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);
const DEFAULT_PORT: u16 = 5432;
/// Planning takes most of a small statement's time, so each is planned once. That plan must use an index, even if its
/// table was nearly empty at the time.
const DIRECT_SETTINGS: &str = "-c convoi.direct=on -c plan_cache_mode=force_generic_plan -c jit=off \
    -c enable_seqscan=off -c enable_hashjoin=off -c enable_mergejoin=off";
pub const IS_DIRECT: &str = "SELECT WHERE current_setting('convoi.direct', true) = 'on'";

#[derive(Clone)]
pub struct Address {
    pub config: Config,
    pub tls: MakeRustlsConnect,
    /// With no password.
    pub shown: Arc<str>,
    /// Each connection has a server process to itself, which can keep prepared statements.
    pub is_direct: bool,
}

/// For the modes that encrypt, and do not ask who answers.
#[derive(Debug)]
struct AnyCertificate(Arc<CryptoProvider>);

impl ServerCertVerifier for AnyCertificate {
    fn verify_server_cert(
        &self,
        _: &CertificateDer,
        _: &[CertificateDer],
        _: &ServerName,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        crypto::verify_tls12_signature(message, certificate, signature, &self.0.signature_verification_algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        crypto::verify_tls13_signature(message, certificate, signature, &self.0.signature_verification_algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.0.signature_verification_algorithms.supported_schemes()
    }
}

fn authorities(path: &str) -> Result<RootCertStore> {
    let unusable = |cause: String| fail!("bad_config-database_authority", path = path, cause = cause);
    let mut roots = RootCertStore::empty();
    for certificate in CertificateDer::pem_file_iter(path).map_err(|cause| unusable(cause.to_string()))? {
        let certificate = certificate.map_err(|cause| unusable(cause.to_string()))?;
        roots.add(certificate).map_err(|cause| unusable(cause.to_string()))?;
    }
    Ok(roots)
}

fn tls(must_verify: bool, root_file: Option<&str>) -> Result<ClientConfig> {
    let provider = Arc::new(crypto::aws_lc_rs::default_provider());
    let builder = ClientConfig::builder_with_provider(provider.clone()).with_safe_default_protocol_versions();
    let builder = builder.map_err(Error::internal)?;
    let builder = match root_file {
        None if !must_verify => {
            builder.dangerous().with_custom_certificate_verifier(Arc::new(AnyCertificate(provider)))
        }
        None | Some("system") => builder.with_platform_verifier().map_err(Error::internal)?,
        Some(path) => builder.with_root_certificates(authorities(path)?),
    };
    Ok(builder.with_no_client_auth())
}

fn shown(config: &Config) -> String {
    let place = |(at, host): (usize, &Host)| {
        let port = config.get_ports().get(at).or(config.get_ports().first()).unwrap_or(&DEFAULT_PORT);
        match host {
            Host::Tcp(name) => format!("{name}:{port}"),
            #[cfg(unix)]
            Host::Unix(folder) => format!("{}:{port}", folder.display()),
        }
    };
    let hosts: Vec<_> = config.get_hosts().iter().enumerate().map(place).collect();
    format!("postgres://{}/{}", hosts.join(","), config.get_dbname().or(config.get_user()).unwrap_or_default())
}

impl Address {
    pub fn parse(url: &str) -> Result<Self> {
        let url = url.trim();
        if !url.starts_with("postgres://") && !url.starts_with("postgresql://") {
            return Err(fail!("bad_config-database_scheme"));
        }
        let (base, query) = url.split_once('?').unwrap_or((url, ""));
        let mut must_verify = false;
        let mut root_file = None;
        let mut passed_on = Vec::new();
        for parameter in query.split('&').filter(|parameter| !parameter.is_empty()) {
            match parameter.split_once('=') {
                Some(("sslrootcert", path)) => root_file = Some(percent_decode_str(path).decode_utf8_lossy()),
                Some(("sslmode", "verify-ca" | "verify-full")) => {
                    must_verify = true;
                    passed_on.push("sslmode=require");
                }
                _ => passed_on.push(parameter),
            }
        }
        let parsed = format!("{base}?{}", passed_on.join("&")).parse::<Config>();
        let mut config =
            parsed.map_err(|cause| fail!("bad_config-database_url", cause = super::database::explain(&cause)))?;
        if config.get_connect_timeout().is_none() {
            config.connect_timeout(CONNECT_TIMEOUT);
        }
        // A standby that lags would look like a database that went back.
        config.target_session_attrs(TargetSessionAttrs::ReadWrite);
        if config.get_application_name().is_none() {
            config.application_name("convoi");
        }
        let tls = MakeRustlsConnect::new(tls(must_verify, root_file.as_deref())?);
        Ok(Self { shown: shown(&config).into(), config, tls, is_direct: false })
    }

    /// A pooler refuses or drops these settings, so `IS_DIRECT` tells whether there is one.
    pub fn as_direct(&self) -> Self {
        let mut direct = Self { is_direct: true, ..self.clone() };
        direct.config.options(format!("{} {DIRECT_SETTINGS}", self.config.get_options().unwrap_or_default()));
        direct
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_is_shown_without_its_password() {
        let address = Address::parse(" postgresql://me:secret@a,b:6432/queue?sslmode=verify-full\n").unwrap();
        assert_eq!(&*address.shown, "postgres://a:5432,b:6432/queue");
        for url in ["mysql://me:secret@a/b", "postgres://me:secret@a/b?sslmod=require", "postgres://me:secret@a:x/b"] {
            assert!(!Address::parse(url).err().unwrap().to_string().contains("secret@"), "{url}");
        }
    }
}

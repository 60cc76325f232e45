const UNTRUSTED =
  /^(DEPTH_ZERO_SELF_SIGNED_CERT|SELF_SIGNED_CERT_IN_CHAIN|UNABLE_TO_(VERIFY_LEAF|GET_ISSUER)_\w+|CERT_UNTRUSTED)$/;

/** What to do about it, if this error is TLS refusing a server's certificate. */
export function certificateAdvice(error: unknown): string | undefined {
  const code = String((error as NodeJS.ErrnoException | undefined)?.code);
  if (UNTRUSTED.test(code)) return "Set NODE_EXTRA_CA_CERTS to a file with the certificate of the server's authority.";
  if (code === "ERR_TLS_CERT_ALTNAME_INVALID") return "Address the server by a name that its certificate has.";
  if (/^CERT_(HAS_EXPIRED|NOT_YET_VALID)$/.test(code))
    return "Renew the server's certificate, or correct this machine's clock.";
  return undefined;
}

/** What OpenSSL says of a server that answers in plain text. */
export const ANSWERED_WITHOUT_TLS = /wrong version number|packet length too long/;

/** The protocol versions that this release speaks. */
export const protocolVersions = [1];

export const agentPaths = {
  /** GET: a `Trust`. It is fetched unverified, then checked against the join token's fingerprint. */
  trust: '/agent/v1/trust',
  /** POST an `EnrolRequest`. Repeating it with the same key is safe. */
  enrol: '/agent/v1/enrol',
  /** POST a `DecommissionReceipt`. Repeating it is safe. */
  decommissioned: '/agent/v1/decommissioned',
  connect: '/agent/v1/connect',
  /** GET `/DIGEST` with the download token. It honours `Range`. */
  blobs: '/agent/v1/blobs',
  /** GET `/authority/FINGERPRINT` (DER), `/install.sh`, or a tarball of the agent. None of it is secret. */
  bootstrap: '/agent/v1/bootstrap',
} as const;

/** One connection, as either side's session logic sees it. */
export interface Socket {
  send(text: string): void;
  /** Ends it after what was sent has gone out, or soon regardless. */
  close(): void;
}

export interface SocketListener {
  onMessage(text: string): void;
  /** Called once, whoever ended it. */
  onClose(cause?: Error): void;
}

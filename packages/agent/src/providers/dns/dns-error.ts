import { TrueupError } from '@trueup/shared/errors';

/** `lost`: no reply came, so asking again may help. `refused`: the server said no. `bad-reply`: it can't be believed. */
export type DnsErrorCode = 'dns-lost' | 'dns-refused' | 'dns-bad-reply' | 'dns-clock';

export class DnsError extends TrueupError {
  constructor(
    override readonly code: DnsErrorCode,
    message: string,
  ) {
    super(code, message);
  }
}

export function malformed(reason: string): DnsError {
  return new DnsError('dns-bad-reply', `The reply is malformed: ${reason}.`);
}

/** Turns a DNS failure into a value, so that it fails one record and not its neighbours. */
export function caught(error: unknown): DnsError {
  if (error instanceof DnsError) return error;
  throw error;
}

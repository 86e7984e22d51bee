import { getSystemErrorMap } from 'node:util';
import { codeOf, messageOf, TrueupError } from '@trueup/shared/errors';
import { ProxyError } from '@trueup/shared/outbound/failures';

/** Node's own message would name a path under /proc/self/fd, which tells an operator nothing. */
export function reasonOf(error: unknown): string {
  if (error instanceof ProxyError) return error.reason;
  // A connection to a name with several addresses fails once for each.
  if (error instanceof AggregateError) return reasonOf(error.errors[0]);
  const errno = error instanceof Error && 'errno' in error ? error.errno : undefined;
  const known = typeof errno === 'number' ? getSystemErrorMap().get(errno) : undefined;
  return known ? `${known[1]} (${known[0]})` : messageOf(error);
}

/** `Can't write /etc/motd: no space left on device (ENOSPC).` An error that is already worded stays as it is. */
export function cannot(action: string, error: unknown): TrueupError {
  if (error instanceof TrueupError) return error;
  return new TrueupError(codeOf(error) ?? 'system-error', `Can't ${action}: ${reasonOf(error)}.`, { cause: error });
}

// The thresholds of both doctors. docs/troubleshooting.md states them.
import { formatDuration } from '../duration.ts';
import { type Finding, failed, ok, warning } from './findings.ts';

const MB = 2 ** 20;
const GB = 2 ** 30;
const toleratedSkewMs = 60_000;
const expiryNoticeMs = 14 * 86_400_000;

export const setTheClock = 'Set the clock that is wrong, and keep it set: timedatectl set-ntp true';

/** `aheadMs` is how far this machine's clock is ahead of the server's. */
export function judgeClock(aheadMs: number): Finding {
  if (Math.abs(aheadMs) <= toleratedSkewMs)
    return ok('clock', "This machine's clock is within a minute of the server's.");
  const gap = `${formatDuration(Math.abs(aheadMs))} ${aheadMs > 0 ? 'ahead of' : 'behind'}`;
  return warning('clock', `This machine's clock is ${gap} the server's.`, setTheClock);
}

export interface Certificate {
  issuer: string;
  notBefore: number;
  notAfter: number;
}

export const dateOf = (time: number): string => new Date(time).toISOString().slice(0, 10);

export const renewCertificate = 'Renew the certificate. If it is the one of --tls-cert, then send the server SIGHUP.';

/** For one that was verified. Some live for only days, so the notice is a sixth of their life at most. */
export function judgeCertificate({ issuer, notBefore, notAfter }: Certificate, now: number): Finding {
  const leftMs = notAfter - now;
  if (leftMs > Math.min(expiryNoticeMs, (notAfter - notBefore) / 6))
    return ok('certificate', `It is trusted, from ${issuer}, and valid until ${dateOf(notAfter)}.`);
  return warning('certificate', `It expires in ${formatDuration(leftMs)}.`, renewCertificate);
}

export function judgeDisk(place: string, freeBytes: number): Finding {
  const free = freeBytes < GB ? `${Math.floor(freeBytes / MB)} MB` : `${Math.floor(freeBytes / GB)} GB`;
  const message = `The disk of ${place} has ${free} free.`;
  if (freeBytes >= 500 * MB) return ok('disk', message);
  return (freeBytes < 10 * MB ? failed : warning)('disk', message, 'Free some space there, or make the disk larger.');
}

export interface Usage {
  /** Completes "N …", as in "inotify watches are in use". */
  what: string;
  used: number;
  most: number;
}

/** For something that the kernel hands out up to a limit. */
export function judgeUsage(check: string, { what, used, most }: Usage, advice: string): Finding {
  const message = `${used} of ${most} ${what}.`;
  if (used < most * 0.8) return ok(check, message);
  return (used < most ? warning : failed)(check, message, advice);
}

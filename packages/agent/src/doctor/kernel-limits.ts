// How much is left of what the kernel hands out: inotify's watches and instances, and open files. All is read from /proc.
import { readdirSync, readFileSync, readlinkSync, statSync } from 'node:fs';
import type { Finding } from '@trueup/shared/doctor/findings';
import { judgeUsage } from '@trueup/shared/doctor/judge';

/** A process may end while it is being looked at, or be another user's. */
function unlessGone<Value>(read: () => Value): Value | undefined {
  try {
    return read();
  } catch {
    return undefined;
  }
}

const textOf = (file: string): string => unlessGone(() => readFileSync(file, 'latin1')) ?? '';
const descriptorsOf = (pid: string | number): string[] => unlessGone(() => readdirSync(`/proc/${pid}/fd`)) ?? [];

/** The number of watches in each inotify instance of a user's processes. The limits are for all of them together. */
function inotifyInstancesOf(uid: number | undefined): number[] {
  const pids = readdirSync('/proc').filter(
    (name) => /^\d+$/.test(name) && unlessGone(() => statSync(`/proc/${name}`).uid) === uid,
  );
  return pids.flatMap((pid) =>
    descriptorsOf(pid)
      .filter((fd) => unlessGone(() => readlinkSync(`/proc/${pid}/fd/${fd}`)) === 'anon_inode:inotify')
      .map((fd) => textOf(`/proc/${pid}/fdinfo/${fd}`).split('inotify wd:').length - 1),
  );
}

export function examineInotify(): Finding[] {
  const instances = inotifyInstancesOf(process.geteuid?.());
  const inUse = { watches: instances.reduce((sum, count) => sum + count, 0), instances: instances.length };
  return Object.entries(inUse).flatMap(([kind, used]) => {
    const most = Number.parseInt(textOf(`/proc/sys/fs/inotify/max_user_${kind}`), 10);
    const advice = `Raise the sysctl fs.inotify.max_user_${kind}. Without ${kind}, drift waits for the next full check.`;
    return Number.isNaN(most) ? [] : judgeUsage('inotify', { what: `${kind} are in use`, used, most }, advice);
  });
}

/** `pid` is the running agent's. */
export function examineOpenFiles(pid: number): Finding[] {
  const [, most] = /^Max open files +(\d+)/m.exec(textOf(`/proc/${pid}/limits`)) ?? [];
  if (most === undefined) return [];
  const usage = { what: 'files that the agent may open are open', used: descriptorsOf(pid).length, most: Number(most) };
  return [judgeUsage('files', usage, 'Raise LimitNOFILE with "systemctl edit trueup-agent", and restart it.')];
}

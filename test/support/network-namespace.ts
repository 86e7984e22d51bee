import { readlinkSync } from 'node:fs';
import { expect } from 'vitest';
import { runProgram, startProgram } from './trueup-command.ts';

const env = { PATH: `${process.env.PATH}:/usr/sbin:/sbin` };

/** A network namespace of the test's own, with nothing but a loopback. `inside` is what to put before a command. */
export async function networkNamespace() {
  const holder = startProgram(['unshare', '--net', 'sh', '-c', 'ip link set lo up && echo ready && exec cat'], { env });
  await holder.shows('ready');
  const { pid } = holder.child;
  expect(readlinkSync(`/proc/${pid}/ns/net`)).not.toBe(readlinkSync('/proc/self/ns/net'));
  const inside = ['nsenter', `--net=/proc/${pid}/ns/net`];
  async function shell(script: string) {
    const { code, stdout, stderr } = await runProgram([...inside, 'sh', '-ec', script], { env });
    expect(code, stderr).toBe(0);
    return stdout;
  }
  return { pid, inside, shell };
}

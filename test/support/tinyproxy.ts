import { expect } from 'vitest';
import { freePort } from './guest.ts';
import { temporaryFolder } from './temporary-folder.ts';
import { startProgram, writeFiles } from './trueup-command.ts';

/** For `describeWith`. */
export const proxyNeeds = ['tinyproxy'];
/** tinyproxy's configuration takes no odder characters. */
export const proxyLogin = { user: 'fleet', password: 'hush-4_a.while' };

/** Variables with which a program finds these names at these addresses, through Debian's libnss-wrapper. */
export function withNames(hosts: string[]): Record<string, string> {
  const folder = temporaryFolder();
  writeFiles(folder, { hosts: `${hosts.join('\n')}\n` });
  return { LD_PRELOAD: 'libnss_wrapper.so', NSS_WRAPPER_HOSTS: `${folder}/hosts` };
}

/** A real proxy that wants a login. To it, `names` are this machine, and `forbidden.test` is off limits. */
export async function startTinyproxy(names: string[]) {
  const [folder, port] = [temporaryFolder(), await freePort()];
  const { user, password } = proxyLogin;
  const settings = [`Port ${port}`, 'Listen 127.0.0.1', `BasicAuth ${user} ${password}`, `Filter "${folder}/filter"`];
  writeFiles(folder, { config: `${settings.join('\n')}\nLogLevel Info\n`, filter: 'forbidden.test\n' });
  const env = withNames(names.map((name) => `127.0.0.1 ${name}`));
  const { output, child, ended } = startProgram(['tinyproxy', '-d', '-c', `${folder}/config`], { env });
  await expect.poll(() => output.stdout + output.stderr).toContain('Accepting connections');
  expect(output.stderr, 'The tests need libnss-wrapper.').not.toContain('cannot be preloaded');
  return {
    port,
    address: `http://127.0.0.1:${port}`,
    url: `http://${user}:${password}@127.0.0.1:${port}`,
    /** Such as `CONNECT server.test:443` or `GET http://mirror.test/file`. */
    requests: () => [...output.stdout.matchAll(/Request \(file descriptor \d+\): (\S+ \S+)/g)].map((match) => match[1]),
    async stop() {
      child.kill('SIGKILL');
      await ended;
    },
  };
}

import type { ContractCase } from '@trueup/agent/providers/contract/contract';

/** Scripts run in the root folder, so the paths in them are relative. */
const show = (path: string) => `stat -c '%F %a' ${path} 2>/dev/null && cat ${path} 2>/dev/null || true`;
const absent = { spec: { state: 'absent' }, expected: '' };
const sshdConfig = '#Port 22\nPermitRootLogin yes\nUsePAM yes';

/** They work under --root and on a real machine alike, and touch only /srv/contract. */
export const fileCases: Record<string, ContractCase> = {
  'a new file': {
    type: 'file',
    name: '/srv/contract/new/motd',
    spec: { content: 'hello\n', mode: '0640' },
    inspect: show('srv/contract/new/motd'),
    expected: 'regular file 640\nhello',
    drift: 'echo jello > srv/contract/new/motd',
    absent,
    bad: { name: '/srv/contract/new/bad', spec: { content: '', owner: 'nobody-at-all' }, error: /no user/ },
    reverts: true,
  },
  'a file that was there': {
    type: 'file',
    name: '/srv/contract/old',
    spec: { content: 'new\n', mode: '0600' },
    prepare: 'mkdir -p srv/contract; echo old > srv/contract/old; chmod 664 srv/contract/old',
    inspect: show('srv/contract/old'),
    expected: 'regular file 600\nnew',
    drift: 'chmod 666 srv/contract/old',
    absent,
    bad: { name: '/srv/contract/rejected', spec: { content: '', validate: 'test -s %s' }, error: /rejected/ },
    reverts: true,
  },
  directory: {
    type: 'directory',
    name: '/srv/contract/a/b',
    spec: { mode: '0750', purge: true },
    inspect: `${show('srv/contract/a/b')}; ls -A srv/contract/a/b 2>/dev/null || true`,
    expected: 'directory 750',
    drift: 'mkdir srv/contract/a/b/stray; touch srv/contract/a/b/stray/.file',
    absent,
    bad: { name: '/srv/contract', spec: { state: 'absent' }, error: /not empty/ },
    reverts: true,
  },
  symlink: {
    type: 'symlink',
    name: '/srv/contract/current',
    spec: { target: 'releases/2' },
    prepare: 'mkdir -p srv/contract; ln -s releases/1 srv/contract/current',
    inspect: 'readlink srv/contract/current || true',
    expected: 'releases/2',
    drift: 'rm srv/contract/current; echo copy > srv/contract/current',
    absent,
    bad: { name: '/srv/contract', spec: { target: 'elsewhere' }, error: /is a folder/ },
    reverts: true,
  },
  line: {
    type: 'line',
    name: 'no-root',
    spec: { path: '/srv/contract/sshd', line: 'PermitRootLogin no', match: '^PermitRoot', insert_after: 'Port' },
    prepare: `mkdir -p srv/contract; echo '${sshdConfig}' > srv/contract/sshd`,
    inspect: 'cat srv/contract/sshd',
    expected: sshdConfig.replace('Login yes', 'Login no'),
    drift: 'echo PermitRootLogin yes >> srv/contract/sshd',
    absent: {
      spec: { path: '/srv/contract/sshd', match: '^PermitRoot', state: 'absent' },
      expected: '#Port 22\nUsePAM yes',
    },
    bad: { name: 'lost', spec: { path: '/srv/contract/missing', line: 'x' }, error: /create: true/ },
    reverts: true,
  },
  block: {
    type: 'block',
    name: 'peers',
    spec: { path: '/srv/contract/hosts', content: '10.0.0.1 a\n10.0.0.2 b\n', create: true },
    inspect: show('srv/contract/hosts'),
    expected: 'regular file 644\n# BEGIN trueup peers\n10.0.0.1 a\n10.0.0.2 b\n# END trueup peers',
    drift: 'sed -i /0.2/d srv/contract/hosts',
    absent: { spec: { path: '/srv/contract/hosts', state: 'absent' }, expected: 'regular empty file 644' },
    bad: { name: 'x', spec: { path: '/srv/contract/hosts', content: '# END trueup x' }, error: /own markers/ },
    reverts: true,
  },
  exec: {
    type: 'exec',
    name: 'build',
    spec: { command: 'mkdir -p srv/contract; echo ran >> srv/contract/built', creates: '/srv/contract/built' },
    inspect: 'cat srv/contract/built 2>/dev/null || true',
    expected: 'ran',
    drift: 'rm srv/contract/built',
    bad: { name: 'broken', spec: { command: 'echo oh no >&2; exit 3' }, error: /status 3:\noh no/ },
  },
};

export const cronCase: ContractCase = {
  type: 'cron',
  name: 'contract',
  spec: { schedule: '0 3 1 1 *', command: 'date +%F' },
  inspect: 'tail -n 1 etc/cron.d/trueup-contract 2>/dev/null || true',
  expected: '0 3 1 1 * root date +\\%F',
  drift: 'sed -i s/^0/#0/ etc/cron.d/trueup-contract',
  absent,
  bad: { name: 'bad', spec: { schedule: '@daily', command: 'true', user: 'nobody-at-all' }, error: /no user/ },
  reverts: true,
};

export const publicKey = 'ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEB';

/** `prepare` makes the user ada, at home in /home/ada. */
export const authorizedKeyCase = (prepare: string): ContractCase => ({
  type: 'authorized_key',
  name: 'deploy',
  spec: { user: 'ada', key: `${publicKey} ada`, options: ['command="a,b"', 'no-pty'] },
  prepare,
  inspect: show('home/ada/.ssh/authorized_keys'),
  expected: `regular file 600\ncommand="a,b",no-pty ${publicKey} ada`,
  drift: 'rm -r home/ada/.ssh',
  absent: { spec: { user: 'ada', key: publicKey, state: 'absent' }, expected: 'regular empty file 600' },
  bad: { name: 'bad', spec: { user: 'nobody-at-all', key: publicKey }, error: /no user/ },
  reverts: true,
});

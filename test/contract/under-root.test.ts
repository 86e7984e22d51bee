import { execFileSync } from 'node:child_process';
import { sha256 } from '@trueup/shared/digest';
import { startWebServer } from '../../packages/agent/src/host/web-server.fixture.ts';
import { rootedMachine } from '../../packages/agent/src/providers/rooted-machine.fixture.ts';
import { describeWith } from '../support/requirements.ts';
import { testContract } from './contract-suite.ts';
import { authorizedKeyCase, cronCase, fileCases } from './file-cases.ts';

async function serve(body: Buffer) {
  const { url } = await startWebServer((_request, response) => response.end(body));
  return { url, sha256: sha256(body) };
}

const unpacked = {
  name: '/app',
  inspect: 'cat app/bin/run 2>/dev/null || ls -A app 2>&1 || true',
  expected: 'v1',
  drift: 'echo v2 > app/bin/run',
  absent: { spec: { state: 'absent' }, expected: /No such file/ },
  reverts: true,
};

testContract(() => rootedMachine(), {
  ...fileCases,
  cron: cronCase,
  authorized_key: authorizedKeyCase('mkdir etc; echo "ada:x:$(id -u):$(id -g)::/home/ada:" > etc/passwd'),
  'a file from a URL': async () => {
    const spec = await serve(Buffer.from('v1\n'));
    const bad = { name: '/bad', spec: { ...spec, sha256: sha256('') }, error: /SHA-256/ };
    const inspect = 'cat app/bin/run 2>&1 || true';
    return { ...unpacked, type: 'file', name: '/app/bin/run', spec, inspect, bad };
  },
});

describeWith(['tar', 'git'], 'folders that are filled', () => {
  testContract(() => rootedMachine(), {
    archive: async () => {
      const { root } = rootedMachine({ '/v1/bin/run': 'v1\n' });
      const spec = { ...(await serve(execFileSync('tar', ['-czC', root, 'v1']))), strip: 1 };
      return { ...unpacked, type: 'archive', spec, bad: { name: '/bad', spec: { ...spec, strip: 9 }, error: /strip/ } };
    },
    git: () => {
      const origin = rootedMachine({ '/bin/run': 'v1\n' });
      origin.sh('git init -q; git add .; git -c user.name=test -c user.email=test@example.test commit -qm v1');
      const spec = { repository: origin.root };
      const bad = { name: '/bad', spec: { ...spec, ref: 'missing' }, error: /no branch/ };
      return {
        ...unpacked,
        type: 'git',
        spec,
        bad,
        absent: { ...unpacked.absent, spec: { state: 'absent', force: true } },
      };
    },
  });
});

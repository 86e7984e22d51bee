import { expect, test } from 'vitest';
import { describeWith } from '../../../../../test/support/requirements.ts';
import { rootedMachine } from '../rooted-machine.fixture.ts';

const identity = '-c user.name=test -c user.email=test@example.test -c commit.gpgsign=false';

function gitMachine(...setUp: Parameters<typeof rootedMachine>) {
  const machine = rootedMachine(...setUp);
  const commit = (text: string, folder = 'origin') =>
    machine
      .sh(`cd ${folder}; echo ${text} > 'the file'; git add .; git ${identity} commit -qm ${text}; git rev-parse HEAD`)
      .trim();
  machine.sh('git init -q -b trunk origin');
  const first = commit('one');
  machine.sh(`cd origin; git ${identity} tag -am v1 v1; git branch stable`);
  commit('two');
  const repository = machine.real('/origin');
  return {
    ...machine,
    commit,
    first,
    repository,
    checkOut: (spec = {}) => machine.converge('git', '/app', { repository, ...spec }),
    content: () => machine.read('/app/the file').trim(),
  };
}

describeWith(['git'], 'git', () => {
  test('a branch is followed, also when it is rewritten, and held while the server is away', async () => {
    const machine = gitMachine();
    await machine.checkOut();
    expect([machine.content(), machine.sh('git -C app branch --show-current')]).toEqual(['two', 'trunk\n']);
    machine.sh('git -C origin reset -q --hard v1');
    const tip = machine.commit('three');
    expect((await machine.checkOut()).diff).toContain(`-> ${tip.slice(0, 12)}`);
    machine.sh('mv origin away; rm app/the*');
    await machine.checkOut();
    expect(machine.content()).toBe('three');
  });

  test('a tag or a commit is checked without the network, and a branch of that name does not move it', async () => {
    const machine = gitMachine();
    machine.sh('git -C origin branch v1');
    await machine.checkOut({ ref: 'trunk' });
    machine.commands.length = 0;
    for (const ref of ['v1', 'refs/tags/v1', machine.first, machine.first.slice(0, 8)]) await machine.checkOut({ ref });
    expect(machine.content()).toBe('one');
    expect(machine.commands.flatMap(({ argv }) => argv).filter((word) => /^(fetch|ls-remote)$/.test(word))).toEqual([]);
  });

  test('a ref or a repository that is new is fetched, and a revert goes back', async () => {
    const machine = gitMachine();
    await machine.checkOut({ ref: 'stable' });
    const { inverse = {} } = await machine.checkOut({ ref: machine.commit('three') });
    expect(machine.content()).toBe('three');
    machine.sh('git clone -q origin fork');
    machine.commit('forked', 'fork');
    await machine.checkOut({ repository: `file://${machine.real('/fork')}`, ref: 'trunk' });
    expect(machine.content()).toBe('forked');
    await machine.converge('git', '/app', inverse);
    expect(machine.content()).toBe('one');
  });

  test('a busy folder does not make a call to the server for each check', async () => {
    const machine = gitMachine();
    await machine.checkOut();
    for (let checks = 0; checks < 6; checks++) await machine.preview('git', '/app', { repository: machine.repository });
    expect(machine.commands.filter(({ argv }) => argv.includes('ls-remote'))).toHaveLength(6);
  });

  test('local changes go to the stash, untracked files stay, and no hook runs', async () => {
    const machine = gitMachine();
    await machine.checkOut({ ref: 'v1' });
    machine.sh(`cd app; echo hotfix > 'the file'; touch upload; mkdir -p .git/hooks
      echo 'touch ../hooked' > .git/hooks/post-checkout; chmod +x .git/hooks/post-checkout`);
    expect(await machine.checkOut({ ref: 'v1' })).toMatchObject({
      diff: 'changed: the file',
      message: expect.stringContaining('stash'),
    });
    expect([machine.content(), machine.sh("git -C app show 'stash:the file'")]).toEqual(['one', 'hotfix\n']);
    expect([machine.list('/app'), machine.list('/')]).toEqual([
      ['.git', 'the file', 'upload'],
      ['app', 'origin'],
    ]);
    expect((await machine.enforce('git', '/app', { state: 'absent' })).error).toMatch(/Set "force: true"/);
    await machine.converge('git', '/app', { state: 'absent', force: true });
    expect(machine.list('/')).toEqual(['origin']);
  });

  test('a clone that a crash interrupted before its checkout is completed', async () => {
    const machine = gitMachine();
    machine.sh(`git clone -q --no-checkout ${machine.repository} app`);
    await machine.checkOut();
    expect([machine.content(), machine.sh('git -C app stash list')]).toEqual(['two', '']);
  });

  test("an earlier repository's tag does not pass for the new one's", async () => {
    const machine = gitMachine();
    await machine.checkOut({ ref: 'v1' });
    machine.sh('git clone -q --no-tags origin fork');
    const { error } = await machine.enforce('git', '/app', { repository: machine.real('/fork'), ref: 'v1' });
    expect(error).toMatch(/has no branch, tag or commit "v1"/);
  });

  test('a tracked file that another resource manages is no drift', async () => {
    const machine = gitMachine({}, { manages: (path) => path === '/app/the file' });
    await machine.checkOut({ ref: 'v1' });
    machine.write('/app/the file', 'mine');
    expect(await machine.checkOut({ ref: 'v1' })).toEqual({});
  });

  test('an ignored file is not overwritten by a commit that brings one of its name', async () => {
    const machine = gitMachine();
    await machine.checkOut();
    machine.sh('echo mine > app/.env; mkdir -p app/.git/info; echo .env >> app/.git/info/exclude; touch origin/.env');
    const { error } = await machine.enforce('git', '/app', {
      repository: machine.repository,
      ref: machine.commit('x'),
    });
    expect([error, machine.read('/app/.env')]).toEqual([expect.stringContaining('.env'), 'mine\n']);
  });

  test('a preview names the files and the local commits that a move drops, and a revert keeps those', async () => {
    const machine = gitMachine();
    const { inverse = {} } = await machine.checkOut();
    machine.write('/app/notes', '');
    const local = machine.commit('hotfix', 'app').slice(0, 7);
    expect((await machine.checkOut()).removes).toEqual(['/app/notes', `local commit ${local} hotfix`]);
    expect((await machine.enforce('git', '/app', inverse)).error).toMatch(/exist only there/);
  });

  test.each([
    "git update-index --assume-unchanged 'the file'; echo mine > 'the file'",
    `git checkout -q --detach; git ${identity} commit -qm mine --allow-empty; git tag mine; git checkout -q trunk`,
    'git worktree add -q ../linked',
  ])('work that git status does not show keeps a checkout: %s', async (script) => {
    const machine = gitMachine();
    await machine.checkOut();
    machine.sh(`cd app; ${script}`);
    expect((await machine.enforce('git', '/app', { state: 'absent' })).error).toMatch(/Set "force: true"/);
  });

  test('a revert leaves the folder that was there before', async () => {
    const machine = gitMachine();
    machine.sh('mkdir -m 750 real; ln -s real app');
    const { inverse = {} } = await machine.checkOut();
    expect((await machine.converge('git', '/app', inverse)).removes).toEqual(['/real/.git/', '/real/the file']);
    expect([machine.list('/app'), machine.modeOf('/app')]).toEqual([[], '750']);
  });

  test('names are never options, and a failed clone leaves nothing', async () => {
    const machine = gitMachine();
    const option = `--upload-pack=touch ${machine.real('/ran')}`;
    const { repository } = machine;
    for (const spec of [{ repository: option }, { repository, ref: option }, { repository, ref: 'missing' }]) {
      expect((await machine.enforce('git', '/app', spec)).error).toMatch(
        /git clone exited|has no branch, tag or commit/,
      );
      expect(machine.list('/')).toEqual(['origin']);
    }
    await machine.checkOut();
    expect((await machine.enforce('git', '/app', { repository: option })).error).toMatch(/git fetch exited/);
    expect(await machine.checkOut()).toEqual({});
    expect(machine.list('/')).toEqual(['app', 'origin']);
  });

  test('a folder with other files is left alone, also inside another checkout', async () => {
    const machine = gitMachine({ '/origin/sub/x': '' });
    for (const spec of [{ repository: machine.repository }, { state: 'absent', force: true }]) {
      expect((await machine.enforce('git', '/origin/sub', spec)).error).toMatch(/is not a git checkout/);
    }
  });
});

describeWith(['root', 'git', 'setpriv'], 'git as a user', () => {
  test("the checkout is that user's, and root does not run git in it", async () => {
    const machine = gitMachine();
    machine.sh('chmod 755 ..; chown -R nobody origin');
    await machine.checkOut({ user: 'nobody' });
    expect(machine.sh("find app -printf '%u\\n' | sort -u")).toBe('nobody\n');
    expect((await machine.enforce('git', '/app', { repository: machine.repository })).error).toMatch(
      /dubious ownership/,
    );
  });
});

// How Trueup and each peer are told to do the work. All of a tool's state stays in its `home`.
import { mkdirSync, symlinkSync, writeFileSync } from 'node:fs';
import path from 'node:path';
import { findProgram } from '@trueup/agent/host/process/command';
import { trueup } from '../programs.ts';
import { fileMode, folderMode, siteFor, type Workload } from './workload.ts';

export interface Tool {
  name: string;
  program: string;
  /** Beyond this it would take many minutes. */
  mostFiles?: number;
  /** So slow and so steady that one run will do. */
  runsOnce?: boolean;
  /** Writes the tool's input, and gives the command that applies it. */
  prepare(home: string, work: Workload): string[];
}

function written(file: string, text: string): string {
  mkdirSync(path.dirname(file), { recursive: true });
  writeFileSync(file, text, { mode: 0o600 });
  return file;
}

export const trueupLocal: Tool = {
  name: 'Trueup',
  program: 'node',
  prepare: (home, work) => [trueup, 'local', written(`${home}/site.yaml`, siteFor(work)), `--state-dir=${home}/state`],
};

export const cfengine: Tool = {
  name: 'CFEngine',
  program: 'cf-agent',
  prepare(home, { folders, files }) {
    const policy = `body common control { bundlesequence => { "work" }; }
body perms only(bits) { mode => "$(bits)"; rxdirs => "false"; }
bundle agent work {
files:
${folders.map((name) => `"${name}/." create => "true", perms => only("${folderMode}");`).join('\n')}
${files.map(({ path, content }) => `"${path}" create => "true", content => "${content}", perms => only("${fileMode}");`).join('\n')}
}
`;
    // Its fastest set-up: it validates a policy in its own inputs folder once, and one given with -f on every run.
    written(`${home}/inputs/promises.cf`, policy);
    mkdirSync(`${home}/bin`);
    symlinkSync(findProgram('cf-promises') ?? 'cf-promises', `${home}/bin/cf-promises`);
    return ['env', `CFENGINE_TEST_OVERRIDE_WORKDIR=${home}`, 'cf-agent', '--no-lock'];
  },
};

export const puppet: Tool = {
  name: 'Puppet',
  program: 'puppet',
  runsOnce: true,
  prepare(home, { folders, files }) {
    const manifest = [
      ...folders.map((name) => `file { '${name}': ensure => directory, mode => '${folderMode}' }\n`),
      ...files.map(
        ({ path, content }) => `file { '${path}': content => '${content}', mode => '${fileMode}', backup => false }\n`,
      ),
    ];
    const own = ['confdir', 'codedir', 'vardir', 'logdir', 'rundir', 'publicdir', 'ssldir'];
    const settings = [...own.map((name) => `--${name}=${home}/${name}`), '--log_level=warning'];
    return ['puppet', 'apply', ...settings, written(`${home}/site.pp`, manifest.join(''))];
  },
};

const ansible: Tool = {
  name: 'Ansible',
  program: 'ansible-playbook',
  mostFiles: 20,
  runsOnce: true,
  prepare(home, { folders, files }) {
    const play = {
      hosts: 'all',
      connection: 'local',
      gather_facts: false,
      vars: { ansible_python_interpreter: '{{ ansible_playbook_python }}' },
      tasks: [
        ...folders.map((path) => ({ file: { path, state: 'directory', mode: folderMode } })),
        ...files.map(({ path, content }) => ({ copy: { dest: path, content, mode: fileMode } })),
      ],
    };
    const own = [`ANSIBLE_HOME=${home}`, `ANSIBLE_REMOTE_TEMP=${home}/remote`];
    const playbook = written(`${home}/play.json`, JSON.stringify([play]));
    return ['env', 'LC_ALL=C.UTF-8', 'ANSIBLE_PIPELINING=1', ...own, 'ansible-playbook', '-i', 'localhost,', playbook];
  },
};

export const peers = [cfengine, puppet, ansible];

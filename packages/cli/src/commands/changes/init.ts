import { existsSync, readdirSync, writeFileSync } from 'node:fs';
import path from 'node:path';
import { TrueupError } from '@trueup/shared/errors';
import { makeFolders } from '@trueup/shared/make-folders';
import type { Command } from 'commander';
import { examples, type JsonFlag, jsonOption } from '../../command-line/options.ts';
import { printResult } from '../../terminal/output.ts';
import { align } from '../../terminal/table.ts';
import { dim, indent, paragraphs, section } from '../../terminal/text.ts';
import { shellWord, systemReason } from '../../terminal/wording.ts';

const starterSite = {
  'site.yaml': `# What every host starts from. Templates read it as data.KEY.
data:
  greeting: Hello
  app: { port: 8080, workers: 2 }

# A group's data goes over those defaults. Hosts get their labels from the token that they join with.
groups:
  web:
    labels: { role: web }
    data:
      app: { workers: 8 }

# How a change goes out to a fleet. "trueup plan" shows the steps that it would take.
rollout:
  canary: 1             # each changed policy goes to one host first
  batch: 25%            # then to the rest, a quarter at a time
  soak: 3s              # each step must stay healthy this long. Give a real fleet minutes
  on_failure: rollback  # one failed host undoes the change everywhere
  inputs: staged        # a change that comes through fleet() gets a canary too
  # canary_hosts: web   # take canaries from this target
  # promote: manual     # after the canaries, wait for "trueup rollout promote"
  # spread: zone        # a step takes hosts with one value of this label
  # windows:            # start steps only at these times
  #   - { days: [mon, tue, wed, thu], from: "09:00", to: "16:00", timezone: UTC }

# A policy is a list of resources, for every host that its target matches.
policies:
  hello:
    target: all
    resources:
      - type: directory
        name: /etc/hello
        mode: "0755"

      - type: file
        name: /etc/hello/hello.conf
        template: hello.conf.j2
        mode: "0644"
        notify: exec:reload-hello

      # Runs once after each change of the file. A real site would notify a service.
      - type: exec
        name: reload-hello
        command: echo reloaded
        on_notify: true
`,
  'templates/hello.conf.j2': `# Managed by Trueup, which undoes changes made by hand.
greeting = {{ data.greeting }} from {{ host.name }}
port = {{ data.app.port }}
workers = {{ data.app.workers }}
`,
};

export function define(command: Command): void {
  command
    .description('Write a small working site into a new or empty folder.')
    .argument('[folder]', 'Where to write it.', 'site')
    .addOption(jsonOption())
    .addHelpText('after', examples('trueup init site'))
    .action((folder: string, flags: JsonFlag) => {
      const files = writeSite(folder);
      const site = shellWord(folder);
      const sandbox = shellWord(path.join(folder, '.sandbox'));
      const next = align([
        [`trueup local ${site} --root ${sandbox}`, dim('# try it here, with every path under that folder')],
        [`trueup apply ${site} --wait`, dim('# send it to a fleet')],
      ]);
      printResult(flags, { files }, () => paragraphs(['Wrote a site:', ...indent(files)], section('Next', next)));
    });
}

function writeSite(folder: string): string[] {
  try {
    // Hidden files, such as .git, are no part of a site.
    const taken = existsSync(folder) && readdirSync(folder).find((name) => !name.startsWith('.'));
    if (taken) throw new Error(`it already holds ${taken}. Name a new or empty folder`);
    return Object.entries(starterSite).map(([name, text]) => {
      const file = path.join(folder, name);
      makeFolders(path.dirname(file));
      writeFileSync(file, text, { flag: 'wx' });
      return file;
    });
  } catch (error) {
    throw new TrueupError('cannot-init', `Can't write a site into ${folder}: ${systemReason(error)}.`);
  }
}

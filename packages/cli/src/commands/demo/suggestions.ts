import { bold, cyan, dim, indent, paragraphs, type Text } from '../../terminal/text.ts';
import { shellWord } from '../../terminal/wording.ts';

/** Each indented line can be pasted into a shell. The tests run them all, in this order. */
export function suggestionLines(workingFolder: string): Text[] {
  const steps: [string, ...string[]][] = [
    ['Go to the same folder.', `cd ${shellWord(workingFolder)}`],
    [
      'Break a host by hand, and watch it heal here.',
      `echo 'worker_processes 99;' >> .demo/hosts/web-1/etc/nginx/nginx.conf`,
      'rm .demo/hosts/web-2/var/www/shop/index.html',
      '.demo/trueup drift',
    ],
    [
      'Change the site, read the plan, and say yes.',
      `sed -i 's/workers: 4/workers: 8/' .demo/site/inventory.yaml`,
      '.demo/trueup apply .demo/site --wait',
    ],
    [
      'Make a bad change. It gets no further than the first host.',
      `sed -i 's/workers: 8/workers: many/' .demo/site/inventory.yaml`,
      '.demo/trueup apply .demo/site --wait --yes',
    ],
    ['Run a command on every host.', '.demo/trueup run all --yes -- uptime'],
    ['Look around.', '.demo/trueup status', '.demo/trueup history', '.demo/trueup explain web-2 shop.port'],
  ];
  return paragraphs(
    [bold('Try these in another terminal.')],
    ...steps.map(([what, ...commands]) => [dim(what), ...indent(commands.map(cyan), 4)]),
  );
}

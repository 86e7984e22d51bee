// The fields of the form that starts a run, and the request that they stand for. The server checks their values.
import { needOf, paramText, paramValue, valuesOf } from '@trueup/shared/api/run-wording';
import type { RunRequest } from '@trueup/shared/api/runs';
import type { TaskEntry, TaskParam } from '@trueup/shared/api/tasks';
import type { VNode } from 'preact';
import { useId } from 'preact/hooks';
import { useSession } from '../api/session.ts';
import { withVisibleControls } from '../wording.ts';

const plainText = { autocomplete: 'off', autocapitalize: 'off', spellcheck: false } as const;

function ParamField({ param }: { param: TaskParam }): VNode {
  const { type, description, default: fallback } = param;
  const name = `param.${param.name}`;
  const id = useId();
  const required = fallback === undefined;
  const choices = (param.choices ?? (type === 'boolean' ? [true, false] : undefined))?.map(paramText);
  const initial = fallback === undefined || fallback === null ? '' : paramText(fallback);
  const hint = `${valuesOf(param)}${type === 'list' || type === 'map' ? ' as JSON' : ''}, ${needOf(param)}`;
  return (
    <label class="field" for={id}>
      {param.name}
      {choices ? (
        <select id={id} name={name} required={required}>
          {[...new Set([initial, ...choices])].map((choice) => (
            <option value={choice}>{choice}</option>
          ))}
        </select>
      ) : (
        <input id={id} name={name} required={required} placeholder={initial} {...plainText} />
      )}
      <small class="muted">{withVisibleControls(description ?? (choices ? needOf(param) : hint))}</small>
    </label>
  );
}

const shortField = (label: string, name: string, placeholder: string): VNode => (
  <label class="field">
    {label}
    <input name={name} placeholder={placeholder} {...plainText} />
  </label>
);

export function RunFields({ task, target }: { task?: TaskEntry; target?: string }): VNode {
  const or = (fallback: string): string => (task ? "the task's" : fallback);
  // A runner starts a task at the task's own pace.
  const isRunner = useSession().caller.role === 'runner';
  const waitField = shortField('Wait for offline hosts, such as 1h', 'waitOffline', 'skip them');
  return (
    <>
      <label class="field">
        Hosts
        <input
          name="target"
          defaultValue={target}
          placeholder="A group, a name, a glob, or all"
          required
          {...plainText}
        />
      </label>
      {task?.params.map((param) => (
        <ParamField param={param} />
      ))}
      {!task && (
        <label class="field">
          Command, for /bin/sh
          <textarea name="command" class="code" rows={3} required {...plainText} />
        </label>
      )}
      {isRunner ? (
        waitField
      ) : (
        <details>
          <summary>Batches, timeout and offline hosts</summary>
          <div class="field-grid">
            {shortField('At one time, N or N%', 'batch', or('all'))}
            {shortField('May fail, N or N%', 'maxFailed', or('all'))}
            {shortField('Timeout on a host', 'timeout', or('10m'))}
            {waitField}
            {!task && shortField('User', 'user', 'root')}
          </div>
        </details>
      )}
    </>
  );
}

export function requestFrom(form: FormData, task?: TaskEntry): RunRequest {
  const exact = (name: string): string => String(form.get(name) ?? '');
  const text = (name: string): string | undefined => exact(name).trim() || undefined;
  const share = (name: string): number | string | undefined =>
    /^\d+$/.test(text(name) ?? '') ? Number(text(name)) : text(name);
  const given = (task?.params ?? []).filter(({ name }) => exact(`param.${name}`) !== '');
  const params = Object.fromEntries(
    given.map((param) => [param.name, paramValue(param, exact(`param.${param.name}`))]),
  );
  return {
    target: exact('target').trim(),
    ...(task ? { task: task.name, params } : { command: exact('command'), user: text('user') }),
    batch: share('batch'),
    maxFailed: share('maxFailed'),
    timeout: text('timeout'),
    waitOffline: text('waitOffline'),
  };
}

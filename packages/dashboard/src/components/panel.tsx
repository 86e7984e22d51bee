import type { ComponentChildren, VNode } from 'preact';

interface Props {
  title: string;
  /** At the far end of the title's line. */
  aside?: ComponentChildren;
  children: ComponentChildren;
}

export function Panel({ title, aside, children }: Props): VNode {
  return (
    <section class="panel" aria-label={title}>
      <header>
        <h2>{title}</h2>
        <div class="controls muted">{aside}</div>
      </header>
      {children}
    </section>
  );
}

export function Empty({ children }: { children: ComponentChildren }): VNode {
  return <p class="empty">{children}</p>;
}

/** Names with their values. One without a value is left out. */
export function Properties({ of }: { of: Record<string, ComponentChildren> }): VNode {
  return (
    <dl class="properties">
      {Object.entries(of).map(
        ([name, value]) =>
          value && (
            <div>
              <dt>{name}</dt>
              <dd>{value}</dd>
            </div>
          ),
      )}
    </dl>
  );
}

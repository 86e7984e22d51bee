import type { VNode } from 'preact';
import { useEffect, useRef } from 'preact/hooks';
import { Notice } from '../components/notice.tsx';

export function SignInForm({ refusal, onSubmit }: { refusal?: string; onSubmit: (token: string) => void }): VNode {
  const field = useRef<HTMLInputElement>(null);
  useEffect(() => {
    document.title = 'Sign in · Trueup';
    field.current?.focus();
  }, []);
  const submit = (event: Event): void => {
    event.preventDefault();
    onSubmit(field.current?.value.trim() ?? '');
  };
  // The field has no name, so that no way of submitting the form can put the token in an address.
  return (
    <main class="alone">
      <form class="panel sign-in" onSubmit={submit}>
        <h1 class="brand">Sign in to Trueup</h1>
        {refusal && <Notice status="failed">{refusal}</Notice>}
        <label class="field">
          API token
          <input ref={field} type="password" autocomplete="off" required />
        </label>
        <button type="submit" class="primary">
          Sign in
        </button>
        <p class="muted">
          Or run <code>trueup dashboard</code>, and open the link that it prints. An admin makes tokens with{' '}
          <code>trueup token create</code>.
        </p>
      </form>
    </main>
  );
}

import type { VNode } from 'preact';
import { useState } from 'preact/hooks';

const storageKey = 'trueup-theme';
const names: Record<string, string> = { system: 'System theme', light: 'Light theme', dark: 'Dark theme' };

export const storedTheme = (): string => localStorage.getItem(storageKey) ?? 'system';

export function applyTheme(theme: string): void {
  document.documentElement.dataset.theme = theme;
}

export function ThemeChoice(): VNode {
  const [theme, setTheme] = useState(storedTheme);
  const choose = (chosen: string): void => {
    localStorage.setItem(storageKey, chosen);
    applyTheme(chosen);
    setTheme(chosen);
  };
  return (
    <select class="quiet" aria-label="Theme" value={theme} onChange={(event) => choose(event.currentTarget.value)}>
      {Object.entries(names).map(([value, name]) => (
        <option value={value}>{name}</option>
      ))}
    </select>
  );
}

import { watch } from 'node:fs';
import { register } from 'node:module';
import { serve } from '../../tools/serve.js';

register('../../tools/query-hooks.js', import.meta.url);
let [version, timer] = [0];
let entry = await import(`./logic/entry.js?v=${version}`);

async function reload() {
  const mine = ++version;
  const loaded = await import(`./logic/entry.js?v=${mine}`).catch(() => entry);
  if (mine === version) entry = loaded;
}
watch('logic', () => (clearTimeout(timer), (timer = setTimeout(reload, 4))));
serve(() => entry);

import { hot } from 'hot-hook';
import { serve } from '../../tools/serve.js';

await hot.init({ root: import.meta.filename, boundaries: ['./logic/entry.*'] });
serve(() => import('./logic/entry.js'));

import { serve } from '../../tools/serve.js';
import { handler } from './logic/entry.js';

import.meta.hot.accept('./logic/entry.js');
serve(() => ({ handler }));

/** The left, top, right and bottom of a box, as fractions of the image. */
type Edges = [number, number, number, number];

/** A place, as fractions of the image unless it is said to be on the screen. */
type Point = [number, number];

/** A label. `row` is its index in the file as it was read, whose bytes it keeps until it is `moved`. */
interface Box {
  id: number;
  classId: number;
  edges: Edges;
  row: number | null;
  moved: boolean;
}

/** A model's box that nobody has accepted. */
interface Proposal {
  id: number;
  name: string;
  edges: Edges;
  confidence: number;
}

/** One version of an image's labels. It is `reviewed` once a person has changed or checked them. */
interface Content {
  boxes: Box[];
  reviewed: boolean;
}

/** A label file, as the server gives it. Its `source` is in base64, and null if there is no file. */
interface LabelFile {
  name: string;
  version: string;
  source: string | null;
  uncheckedFrom: number;
  rows: number[][];
  problems: string[];
}

/** An image's labels. They are on disk if `content` is `saved`, and the file then has `version`. */
interface Sheet {
  index: number;
  file: LabelFile;
  version: string;
  content: Content;
  saved: Content | null;
}

interface NamedBox {
  name: string;
  box: number[];
  confidence: number | null;
  class_id: number;
}

interface Suspect {
  index: number;
  search: number;
  rank: number;
  kind: "missing" | "wrong_class" | "off" | "nothing";
  score: number;
  label: NamedBox | null;
  detection: NamedBox | null;
  dismissed?: boolean;
}

/** One stop in a queue. */
interface Stop {
  index: number;
  suspect?: Suspect;
}

interface Status {
  images: number;
  checked: number;
  classes: string[];
  counts: number[];
  work: { task: string; done: number; total: number }[];
  problem: string;
  searches: number;
}

/** What brings the user back to the same image in the same queue. */
interface Place {
  image?: string;
  queue?: string;
  kind?: string;
  name?: string;
  classId?: number;
  threshold?: number;
}

interface Command {
  keys: string[];
  does: string;
  run: (event?: KeyboardEvent) => unknown;
  enabled?: () => unknown;
  repeats?: boolean;
}

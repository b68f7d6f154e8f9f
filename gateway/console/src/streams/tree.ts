export interface Branch {
  path: string;
  name: string;
  depth: number;
  /** Set if there is a stream at the path itself. */
  headOffset?: number;
  /** Set if there are streams below it. */
  expanded?: boolean;
}

export interface StreamInfo {
  path: string;
  headOffset: number;
}

/** Returns the rows of the streams' tree, without what lies in the folders that are closed. */
export function branchesOf(
  streams: StreamInfo[],
  isOpen: (path: string, size: number) => boolean,
  parent = "",
  depth = 0,
): Branch[] {
  const groups = Map.groupBy(streams, ({ path }) => path.slice(parent.length + 1).split("/", 1)[0]);
  return [...groups].flatMap(([name, members]) => {
    const path = `${parent}/${name}`;
    const below = members.filter((stream) => stream.path !== path);
    const expanded = below.length > 0 ? isOpen(path, below.length) : undefined;
    const branch = {
      path,
      name,
      depth,
      expanded,
      headOffset: members.find((stream) => stream.path === path)?.headOffset,
    };
    return [branch, ...(expanded ? branchesOf(below, isOpen, path, depth + 1) : [])];
  });
}

"""The hot loops. Each kernel has one public function, which picks the body that suits its input."""
